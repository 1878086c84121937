# Installs and configures only what is missing. Sourced by the other scripts, from the project's root.

# What ccache needs in order to keep objects that were made with a precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 CCACHE_INODECACHE=1

# Clang uses GCC's standard library, and would not find one outside /usr by itself.
gcc_folder_of() { dirname "$(realpath -m "$(${CXX:-g++} -print-file-name="$1" 2>/dev/null)")"; }
with_clang=(-DCMAKE_C_COMPILER=clang-22 "-DCMAKE_BUILD_RPATH=$(gcc_folder_of libstdc++.so)"
  "-DCMAKE_CXX_COMPILER=clang++-22;--gcc-install-dir=$(gcc_folder_of libgcc.a)")

# require_version NAME LEAST COMMAND...: the first number that the command prints is its version.
require_version() {
  local found
  found=$("${@:3}" 2>/dev/null | grep -om1 '[0-9][0-9.]*') || found=
  printf '%s\n' "$2" "$found" | sort --check=quiet --version-sort && return
  cat >&2 <<END
Ingot needs $1 $2 or later, but '$3' is ${found:-missing}. If your system has no package that new, take
GCC and CMake from conda-forge, and run this script again:

  micromamba create --prefix ~/ingot-tools --channel conda-forge 'gxx=16' 'cmake>=4.4'
  export PATH=~/ingot-tools/bin:\$PATH CC='gcc --sysroot=/' CXX='g++ --sysroot=/'
END
  return 1
}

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

# build_sanitised TARGET...: Clang instruments this code more than twice as fast as GCC.
build_sanitised() {
  configure build-san -DINGOT_SANITIZE=ON "${with_clang[@]}" &&
    cmake --build build-san --parallel "$(nproc)" --target "$@" -- -k 0
}
