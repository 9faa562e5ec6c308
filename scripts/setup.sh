# The part of ./dev that installs the dependencies and configures the build. It needs $root and `fail`.

deps=$root/.deps
build=$root/build
python=$deps/bin/python

# install_packages PREFIX NAME[=VERSION]...: does nothing where the environment has them all already.
install_packages() {
  local prefix=$1 spec missing=() tool verb=create
  shift
  for spec; do
    local pattern=$spec-[0-9]
    [[ $spec == *=* ]] && pattern=${spec/=/-}[.-]
    compgen -G "$prefix/conda-meta/$pattern*.json" >/dev/null || missing+=("$spec")
  done
  ((${#missing[@]})) || return 0
  [[ ! -L $prefix ]] || fail 3 "$prefix links to an environment without ${missing[*]}; update it, or remove the link"
  tool=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail 3 "the dependencies come from conda-forge, and none of micromamba, mamba and conda is on PATH
     install one of them, or build with CMake against your own copies (docs/development.md)"
  [[ -d $prefix/conda-meta ]] && verb=install
  echo "dev: installing ${missing[*]} into $prefix" >&2
  "$tool" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 ||
    fail 3 "$tool could not install the packages"
}

# install_environment PREFIX FILE
install_environment() {
  install_packages "$1" $(sed -n '/^dependencies:/,$s/^ *- *\([^ #]*\).*/\1/p' "$2")
}

has_cudnn() {
  local folder
  for folder in "$@"; do
    [[ -f $folder/include/cudnn.h ]] || compgen -G "$folder/include/*-linux-gnu/cudnn.h" >/dev/null && return 0
  done
  return 1
}

# The machine's CUDA Toolkit and cuDNN where it has them, and conda-forge's in .deps-cuda where it does not.
set_up_cuda() {
  local own=$root/.deps-cuda nvcc="" major=13.0 packages=()
  if [[ -z ${SMELT_CONDA_CUDA:-} ]]; then
    nvcc=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v nvcc || true)
  fi
  if [[ -n $nvcc ]]; then
    major=$("$nvcc" --version | sed -n 's/.*release \([0-9]*\)\..*/\1/p')
    ((major >= 12)) || fail 3 "$nvcc is CUDA $major, and smelt needs 12 or later; set SMELT_CONDA_CUDA=1 to get it"
    command -v nvcc >/dev/null || PATH=$PATH:${nvcc%/*}
  else
    packages=(cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static cuda-driver-dev cuda-nvrtc-dev)
    export CUDA_HOME=$own CUDAToolkit_ROOT=$own CUDACXX=$own/bin/nvcc PATH=$own/bin:$PATH
  fi
  if [[ -n ${CUDNN_ROOT:-} ]]; then
    has_cudnn "$CUDNN_ROOT" || fail 3 "CUDNN_ROOT is $CUDNN_ROOT, which has no include/cudnn.h"
  elif [[ -z $nvcc ]] || ! has_cudnn "$(dirname "$(realpath "$nvcc")")/.." /usr /usr/local; then
    packages+=(cudnn=9)
    export CUDNN_ROOT=$own
  fi
  ((${#packages[@]} == 0)) || install_packages "$own" "cuda-version=$major" "${packages[@]}"
}

set_up() {
  command -v "${CXX:-c++}" >/dev/null || fail 3 "there is no C++ compiler; install g++ 12 or later, or set CXX"
  install_environment "$deps" "$root/environment.yml"
  set_up_cuda
  # Last, because the environment has a linker of its own that does not go with the machine's compiler.
  export PATH=$PATH:$deps/bin
  # These let checkouts in different folders share one compiler cache.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  # Without this, ccache declines a source that uses a precompiled header.
  export CCACHE_SLOPPINESS=pch_defines,time_macros
}

# Only the first section of environment.yml. Prints the folders of those libraries, of the toolkit and of cuDNN.
set_up_libraries() {
  install_packages "$deps" $(sed -n '/# Libraries/,/# smelt-audit/s/^ *- *\([^ #]*\).*/\1/p' "$root/environment.yml")
  set_up_cuda
  local toolkit
  toolkit=$(dirname "$(dirname "$(realpath "$(command -v nvcc)")")")
  printf '%s\n' "$deps" "$toolkit" "${CUDNN_ROOT:-$toolkit}"
}

# build_wheel DIR. With the same tools, and a build folder at the same depth, it shares the compiler cache of ./dev.
build_wheel() {
  local folder=$root/.deps-wheel flag settings=()
  for flag in -DCMAKE_CXX_COMPILER_LAUNCHER=ccache ${SMELT_CMAKE_FLAGS:-}; do settings+=("-Ccmake.define.${flag#-D}"); done
  rm -rf "$folder/raw"
  CXX=${CXX:-c++} CMAKE_EXECUTABLE=$deps/bin/cmake "$python" -m pip wheel --quiet --no-deps --no-build-isolation \
    -Cbuild-dir="$folder" "${settings[@]}" --wheel-dir "$folder/raw" "$root"
  "$python" -m auditwheel repair --wheel-dir "$1" "$folder"/raw/*.whl
}

# Runs CMake the first time, and again when its arguments change.
configure() {
  local arguments=(-G Ninja "-DCMAKE_PREFIX_PATH=$deps" "-DCMAKE_MAKE_PROGRAM=$deps/bin/ninja"
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache ${SMELT_CMAKE_FLAGS:-})
  [[ -f $build/build.ninja && $(cat "$build/dev-arguments" 2>/dev/null) == "${arguments[*]}" ]] && return
  "$deps/bin/cmake" -S "$root" -B "$build" --log-level=WARNING "${arguments[@]}" >&2
  echo "${arguments[*]}" >"$build/dev-arguments"
}

# The programs that lit tests call, but for smelt-audit and fake-records, which are large and serve no GPU test,
# and for smelt-opt, which a kit runs as `smelt opt`.
kit_programs() {
  "$deps/bin/ninja" -C "$build" build.ninja >/dev/null
  "$deps/bin/ninja" -C "$build" -t targets all | sed -En 's,^((test/)?bin/[^:/]+): .*EXECUTABLE_LINKER.*,\1,p' |
    grep -Ev '/(unit_|fuzz_|smelt-audit|smelt-opt|fake-records)'
}
