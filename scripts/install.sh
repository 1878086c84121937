# Installs and configures only what is missing. Sourced by the other scripts, from the project's root.

# What ccache needs in order to keep objects that were made with a precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 CCACHE_INODECACHE=1

# Clang uses GCC's standard library, and would not find one outside /usr by itself.
use_gcc_library=--gcc-install-dir=$(dirname "$(realpath -m "$(g++ -print-libgcc-file-name 2>/dev/null)")")
with_clang=(-DCMAKE_C_COMPILER=clang-22 "-DCMAKE_CXX_COMPILER=clang++-22;$use_gcc_library")

install_debian_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. Ingot needs the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qqy --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check --requirement "$1"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  [[ -f $1/build.ninja ]] || cmake -S . -B "$1" -G Ninja -DINGOT_TESTS=ON \
    -DPython_EXECUTABLE="$PWD/.venv/bin/python" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${@:2}"
}
