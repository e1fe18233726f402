# shellcheck shell=bash
# Installing what is missing, and building. For the scripts that source it, from the top of the tree.

# Those of the named Debian packages that are not there yet.
install_packages() {
  local missing=() package as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt here. Going on in the hope that you have the equivalents of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends --no-remove "${missing[@]}" >/dev/null
}

# unpack_program PROGRAM PACKAGE...: puts a program on PATH, from the first of the packages that apt has.
# For servers, whose packages would start a service, now and at every boot, if they were installed.
unpack_program() {
  local program=$1 tools=$PWD/build-tools package as_root=()
  shift
  [[ :$PATH: == *":$tools/usr/bin:"* ]] || export PATH=$PATH:$tools/usr/bin:$tools/usr/sbin
  command -v "$program" >/dev/null && return
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt here, and no $program. Going on without it." >&2
    return
  fi
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  for package in "$@"; do
    [[ $(apt-cache show "$package" 2>/dev/null) ]] && break
  done
  echo "Unpacking $package into $tools"
  mkdir -p "$tools"
  (cd "$tools" && apt-get download -qq -o APT::Sandbox::User=root "$package")
  dpkg-deb --extract "$tools/$package"_*.deb "$tools"
  rm "$tools/$package"_*.deb
  command -v "$program" >/dev/null
}

install_build_packages() {
  local boost=libboost-dev
  if grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
    boost=libboost1.81-dev # its default is too old
  fi
  install_packages g++ cmake ninja-build pkgconf "$boost" libprotobuf-dev protobuf-compiler libprotozero-dev \
    ocl-icd-opencl-dev libcli11-dev libspdlog-dev libfmt-dev nlohmann-json3-dev libtomlplusplus-dev \
    zlib1g-dev opencl-headers libsystemd-dev libncurses-dev libdw-dev libsqlite3-dev "$@"
}

# install_packages_of_part kubernetes|slurm: what that optional part of the build needs besides.
install_packages_of_part() {
  case $1 in
    kubernetes) install_packages libgrpc++-dev protobuf-compiler-grpc libcurl4-openssl-dev ;;
    slurm) install_packages libslurm-dev ;;
  esac
}

# build DIRECTORY [CMAKE OPTION]...
build() {
  local directory=$1 generator=()
  shift
  [[ -f $directory/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S . -B "$directory" "${generator[@]}" --log-level=WARNING "$@"
  cmake --build "$directory" --parallel "$(nproc)"
}
