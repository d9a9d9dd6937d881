# shellcheck shell=bash
# Creates the environments under .dev/ and builds tracewick into them. Sourced by ./dev.

# The profile hook and the oldest torch that we test share one environment, to keep CI short.
LEGACY_TORCH=2.6.0
TESTED_VLLM=0.35.0

uv() {
  if [[ ! -x .dev/uv/bin/uv ]]; then
    python3 -m venv .dev/uv
    .dev/uv/bin/pip install --quiet uv
  fi
  UV_SYSTEM_CERTS=1 .dev/uv/bin/uv --quiet "$@"
}

# Prints an interpreter of the first version given that is installed with its headers.
# If there is none, fetches the first version.
find_python() {
  local version candidate
  local has_headers='import os, sysconfig as s; os.stat(s.get_path("include") + "/Python.h")'
  for version in "$@"; do
    for candidate in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python \
      ".dev/conda$version/bin/python"; do
      if "$candidate" -c "$has_headers" 2>/dev/null; then
        "$candidate" -c 'import sys; print(sys.executable)'
        return
      fi
    done
  done
  if command -v micromamba >/dev/null; then
    local package="python=$1"
    [[ $1 != *t ]] || package="python-freethreading=${1%t}"
    micromamba create --quiet --yes --prefix "$PWD/.dev/conda$1" -c conda-forge "$package" >&2
    echo "$PWD/.dev/conda$1/bin/python"
  else
    uv python install --no-bin "$1" >&2
    uv python find --managed-python "$1"
  fi
}

# create_environment FOLDER VERSION...
create_environment() {
  [[ -x $1/bin/python ]] && return
  echo "Creating $1" >&2
  local python=${CHOSEN_PYTHON:-$(find_python "${@:2}")}
  uv venv --python "$python" "$1"
}

# install_packages FOLDER ARGS...: the build requirements, and whatever ARGS add.
install_packages() {
  local requirements
  mapfile -t requirements < <(sed -n '/^requires = \[/,/^]/s/^ *"\(.*\)",$/\1/p' pyproject.toml)
  uv pip install --python "$1/bin/python" cmake ninja "${requirements[@]}" "${@:2}"
  # A build requirement's start-up hook, which would add 13 ms to every interpreter we measure.
  rm -f "$1"/lib/python*/site-packages/cmeel.pth
}

# install_tracewick FOLDER ARGS...: a real installation, from a build folder that is kept.
install_tracewick() {
  echo "Building tracewick in $1" >&2
  if command -v ccache >/dev/null; then
    export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
  fi
  PATH="$PWD/$1/bin:$PATH" uv pip install --python "$1/bin/python" --no-build-isolation \
    --reinstall-package tracewick -C "build-dir=$1/build" "${@:2}" .
}

# main_packages [GROUP]
main_packages() {
  CHOSEN_PYTHON=${PYTHON:-} create_environment .dev/main 3.13 3.12 3.14
  install_packages .dev/main torch numpy ${1:+--group "$1"}
}

# main_environment [GROUP]
main_environment() {
  main_packages "$@"
  install_tracewick .dev/main -C cmake.define.TRACEWICK_DEVELOPMENT=ON
}

# These follow main_environment, whose static libraries they link.
REUSE=(-C "cmake.define.TRACEWICK_REUSE=$PWD/.dev/main/build")

legacy_environment() {
  create_environment .dev/legacy 3.11 3.10
  install_packages .dev/legacy "torch==$LEGACY_TORCH" setuptools --group test
  install_tracewick .dev/legacy "${REUSE[@]}"
}

# plain_environment VERSION
plain_environment() {
  create_environment ".dev/python$1" "$1"
  # Unoptimised, since gevent has no wheel for a free-threaded Python, and is slow to compile.
  CFLAGS=-O0 install_packages ".dev/python$1" --group test
  install_tracewick ".dev/python$1" "${REUSE[@]}"
}

# vLLM pins its own torch.
vllm_environment() {
  CHOSEN_PYTHON=${PYTHON:-} create_environment .dev/vllm 3.13 3.12
  install_packages .dev/vllm "vllm==$TESTED_VLLM" pytest
  install_tracewick .dev/vllm "${REUSE[@]}"
}
