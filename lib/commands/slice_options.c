#include "commands/slice_options.h"

#include "io/size_limits.h"

const cli_option cli_slice_options[] = {
    {"dataset", CLI_TEXT(tlrs_slice_dialect, dataset, "NAME"),
     .help = "the slices' name in each file, or the start of their numbered names [slices, or "
             "the only complex array]"},
    {"imaginary", CLI_TEXT(tlrs_slice_dialect, imaginary, "NAME"),
     .help = "the imaginary part, where --dataset is the real one"},
    {"axes", CLI_TEXT(tlrs_slice_dialect, axes, "ORDER"),
     .help = "frequency, source and receiver as NumPy, h5py or MATLAB shows them [fsr]"},
    {"dt", CLI_NUMBER(tlrs_slice_dialect, dt, "S", 1e-12, 1e6),
     .help = "sample interval of the slices' traces [from the file]"},
    {"nfft", CLI_INTEGER(tlrs_slice_dialect, nfft, 1, TLRS_MOST_SAMPLES),
     .help = "length of the transform that made them [from the file]"},
    {"nt", CLI_INTEGER(tlrs_slice_dialect, nt, 1, TLRS_MOST_SAMPLES),
     .help = "samples recorded [from the file, or half of nfft]"},
    {"first-bin", CLI_TEXT(tlrs_slice_dialect, first_bin, "N"),
     .help = "DFT bin of the first slice, which the others follow without a gap"},
    {"frequencies", CLI_INPUT(tlrs_slice_dialect, frequencies, "FILE"),
     .help = "each slice's frequency, from a text table or FILE:/name"},
    {"sources", CLI_INPUT(tlrs_slice_dialect, sources, "FILE|GRID"),
     .help = "their coordinates: a text table, FILE:/name, or X0:X1:DX,Y0:Y1:DY,Z"},
    {"receivers", CLI_INPUT(tlrs_slice_dialect, receivers, "FILE|GRID"), .help = "likewise"},
    {"geometry", CLI_INPUT(tlrs_slice_dialect, geometry, "FILE"),
     .help = "an .npz, MAT or HDF5 file with srcs, recs and perhaps the times t"},
    {"convention", CLI_CHOICE(tlrs_slice_dialect, convention, "dft|pylops"), .preset = "dft",
     .help = "pylops undoes that library's delay of nt - 1 samples and its scale"},
    {0}};
