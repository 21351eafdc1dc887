# shellcheck shell=bash
# need_packages NAME...: installs the Debian packages that are missing, after saying so. Fails, and names them, if
# it cannot. On another system it only names them.

need_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed for you. If the next step fails, install your" >&2
    echo "system's equivalents of: $*" >&2
    return
  fi

  local package missing=() as_root=(env)
  for package; do
    if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package:$(dpkg --print-architecture)" 2>/dev/null ||
      dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
      missing+=("$package")
    fi
  done
  if [ ${#missing[@]} -eq 0 ]; then return; fi

  if [ "$(id -u)" -ne 0 ]; then as_root=(sudo env); fi
  if command -v "${as_root[0]}" >/dev/null; then
    echo "Installing with apt-get: ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2 &&
      "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null &&
      return
  fi
  echo "Missing packages. As root, run: apt-get install ${missing[*]}" >&2
  return 1
}
