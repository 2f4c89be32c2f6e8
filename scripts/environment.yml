# Everything that a build without root needs; see docs/install.md.
name: tlrseis
channels: [conda-forge]
dependencies: [c-compiler, cmake, make, pkg-config, fftw, hdf5>=2, openblas, openmpi, zlib, libzip, libpng]
