/* A memory file for the readers that know only HDF5, whose inputs are small. */
#include "io/arrays/memory_file.h"
#include "io/hdf5/array.h"

tlrs_status tlrs_h5_copy_memory(tlrs_pool *pool, const tlrs_memory_file *memory, hid_t access,
                                tlrs_h5 *file, tlrs_error *err) {
    /* HDF5 refuses a name that is open, and looks for it on the disk. */
    const char *name = tlrs_pool_format(pool, err, "/tlrseis-%p", (void *)file);
    if (!name) return TLRS_ENOMEM;
    H5Pset_fapl_core(access, 1 << 20, false);
    file->id = H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    if (file->id < 0) return tlrs_h5_fail(file, "the copy", err);
    for (int i = 0; i < memory->count; i++) {
        const tlrs_array *array = &memory->arrays[i];
        const bool is_complex = tlrs_array_is_complex(array);
        const hid_t part =
            tlrs_array_value_bytes(array) >> is_complex == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
        if (array->read) continue;
        TLRS_TRY(tlrs_h5_write(file, memory->names[i],
                               is_complex ? tlrs_h5_complex_type(pool, part, "r", "i") : part,
                               array->rank, array->shape, array->values, err));
    }
    return TLRS_OK;
}
