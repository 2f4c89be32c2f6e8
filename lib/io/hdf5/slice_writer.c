#include "io/checks.h"
#include "io/hdf5/axes.h"
#include "io/slices.h"

struct tlrs_slice_writer {
    const tlrs_survey *survey;
    tlrs_h5 *file;
    tlrs_h5_array slices;
};

static tlrs_status write_survey(tlrs_pool *pool, const tlrs_h5 *file, const tlrs_survey *survey,
                                tlrs_error *err) {
    static const tlrs_h5_label frequency = {"frequency", "frequency", "Hz", {0}};
    static const tlrs_h5_label weight = {
        "receiver_weight", "length or area of each receiver", "m or m2", {"receiver"}};
    double *hertz;
    TLRS_ALLOC(pool, hertz, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++)
        hertz[i] = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
    TLRS_TRY(tlrs_h5_write_number(file, "dt", survey->sampling.dt, err));
    TLRS_TRY(tlrs_h5_write_integer(file, "nfft", survey->sampling.nfft, err));
    TLRS_TRY(tlrs_h5_write_integer(file, "nt", survey->sampling.nt, err));
    TLRS_TRY(tlrs_h5_write_axis(file, &frequency, survey->bin_count, hertz, err));
    TLRS_TRY(tlrs_h5_write_stations(file, "source", &survey->sources, err));
    TLRS_TRY(tlrs_h5_write_stations(file, "receiver", &survey->receivers, err));
    if (!survey->receiver_weight) return TLRS_OK;
    TLRS_TRY(tlrs_h5_write(file, weight.name, H5T_NATIVE_DOUBLE, 1, &survey->receivers.count,
                           survey->receiver_weight, err));
    return tlrs_h5_describe(file, &weight, err);
}

tlrs_status tlrs_slice_writer_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                     const tlrs_survey *survey, tlrs_slice_writer **writer,
                                     tlrs_error *err) {
    static const tlrs_h5_label label = {
        "slices", "plain DFT of the traces", "arbitrary", {"frequency", "source", "receiver"}};
    const int64_t shape[] = {survey->bin_count, survey->sources.count, survey->receivers.count};
    tlrs_h5 *file;
    TLRS_TRY(tlrs_h5_create(pool, context, path, &file, err));
    TLRS_TRY(write_survey(pool, file, survey, err));
    TLRS_ALLOC(pool, *writer, 1, err);
    **writer = (tlrs_slice_writer){.survey = survey, .file = file};
    /* netCDF readers pass over a compound dataset unless its type has a name in the file. */
    const hid_t type = tlrs_h5_complex_type(pool, H5T_NATIVE_FLOAT, "r", "i");
    if (H5Tcommit2(file->id, "complex64", type, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT) < 0)
        return tlrs_h5_fail(file, label.name, err);
    TLRS_TRY(tlrs_h5_array_create(pool, file, label.name, type, 3, shape, &(*writer)->slices, err));
    TLRS_TRY(tlrs_h5_array_keep(&(*writer)->slices, err));
    return tlrs_h5_describe(file, &label, err);
}

tlrs_status tlrs_slice_writer_write(tlrs_slice_writer *writer, int64_t index, tlrs_span sources,
                                    const tlrs_c32 *rows, tlrs_error *err) {
    return tlrs_slice_writer_write_part(writer, index, sources,
                                        (tlrs_span){0, writer->survey->receivers.count}, rows, err);
}

tlrs_status tlrs_slice_writer_write_part(tlrs_slice_writer *writer, int64_t index,
                                         tlrs_span sources, tlrs_span receivers,
                                         const tlrs_c32 *rows, tlrs_error *err) {
    const tlrs_survey *survey = writer->survey;
    const tlrs_span box[] = {{index, 1}, sources, receivers};
    if (sources.count == 0) return TLRS_OK;
    if (tlrs_find_non_finite((const float *)rows, 2 * sources.count * box[2].count) >= 0)
        return TLRS_FAIL(err, TLRS_ENUMERIC,
                         "%s: the slice at %g Hz would hold NaN or Inf; check the scale of the "
                         "inputs",
                         writer->file->path,
                         tlrs_bin_frequency(&survey->sampling, survey->bins[index]));
    return tlrs_h5_array_write(&writer->slices, box, writer->slices.type, rows, err);
}

/* After a failed write rank 0 still takes the others' rows, so that none is stuck. */
tlrs_status tlrs_slice_writer_collect(tlrs_slice_writer *writer, const tlrs_ranks *ranks,
                                      tlrs_span slices, tlrs_span sources, int64_t receivers,
                                      tlrs_c32 *rows, tlrs_error *err) {
    const int64_t bytes = sources.count * receivers * (int64_t)sizeof *rows;
    tlrs_status status = TLRS_OK;
    if (ranks->rank > 0 && ranks->rank < slices.count) tlrs_ranks_send(ranks, 0, rows, bytes);
    for (int maker = 0; ranks->rank == 0 && maker < slices.count; maker++) {
        if (maker > 0) tlrs_ranks_receive(ranks, maker, rows, bytes);
        if (status == TLRS_OK)
            status = tlrs_slice_writer_write(writer, slices.first + maker, sources, rows, err);
    }
    return tlrs_agree(ranks, status, err);
}

int64_t tlrs_slice_writer_offset(const tlrs_slice_writer *writer) {
    return writer->slices.region;
}

tlrs_status tlrs_slice_writer_record(tlrs_slice_writer *writer, const tlrs_parameter *parameters,
                                     tlrs_error *err) {
    return tlrs_h5_write_parameters(writer->file, parameters, err);
}

tlrs_status tlrs_slice_writer_commit(tlrs_slice_writer *writer, tlrs_error *err) {
    return tlrs_h5_commit(writer->file, err);
}
