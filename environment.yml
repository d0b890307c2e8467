# Everything that building and testing Drover needs, without root. See docs/installing.md.
name: drover
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - openmpi>=5
  - eigen
  - onednn=*=omp*
  - hdf5=*=nompi*
  - libhwloc
  - libboost-devel
  - zlib
  - fmt
  - nlohmann_json
  - fast_float
  - libpng
  - libjpeg-turbo
  - libparquet
  # For the tests.
  - doctest
  - h5py
  - pytest
