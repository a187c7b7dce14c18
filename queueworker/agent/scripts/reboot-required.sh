# Exits with 0 if this machine needs a reboot, and with 1 if it does not. Otherwise it prints why it cannot tell.
# $1 is the root folder, which is empty but in tests.
root=${1-}
export LC_ALL=C

cannot_tell() {
  echo "$*"
  exit 2
}

debian() {
  # Each of these sees to it that a new kernel creates reboot-required.
  for hook in etc/kernel/postinst.d/unattended-upgrades usr/share/update-notifier/notify-reboot-required; do
    [ -x "$root/$hook" ] && exit 1
  done
  running=$(uname -r)
  [ -e "$root/boot/vmlinuz-$running" ] ||
    cannot_tell "the running kernel $running is not in /boot; install unattended-upgrades"
  # With the flavour last, 6.1.0-9-amd64 and 6.1.0-10-amd64 sort as their numbers do.
  newest=$(printf '%s\n' "$root"/boot/vmlinuz-[0-9]*-"${running##*-}" "$root/boot/vmlinuz-$running" | grep -v '\*' | sort -V | tail -n 1)
  [ "$newest" = "$root/boot/vmlinuz-$running" ] || exit 0
  # An update may keep the kernel's name. Debian's kernels tell which version of their package they are.
  built=$(uname -v | sed -n 's/.* Debian \([0-9][^ ]*\) .*/\1/p')
  installed=$(dpkg-query -W -f '${Version}' "linux-image-$running" 2>/dev/null)
  [ -n "$built" ] && [ -n "$installed" ] && [ "$built" != "$installed" ]
}

redhat() {
  if command -v needs-restarting >/dev/null; then
    said=$(needs-restarting -r 2>&1)
  else
    said=$(dnf needs-restarting -r 2>&1)
  fi
  # It exits with 1 when a reboot is needed, but also after any error of its own.
  case $said in
    *"Reboot is required"*) exit 0 ;;
    *"Reboot should not be necessary"* | *"Reboot is probably not necessary"*) exit 1 ;;
  esac
  cannot_tell "needs-restarting, of dnf-plugins-core or yum-utils, gives no answer: $said"
}

flatcar() {
  said=$(update_engine_client -status 2>&1)
  case $said in
    *CURRENT_OP=UPDATE_STATUS_UPDATED_NEED_REBOOT*) exit 0 ;;
    *CURRENT_OP=*) exit 1 ;;
  esac
  cannot_tell "update_engine_client gives no answer: $said"
}

[ -e "$root/var/run/reboot-required" ] && exit 0
for file in "$root/usr/lib/os-release" "$root/etc/os-release"; do
  [ -r "$file" ] && system=$(. "$file" && echo "$ID ${ID_LIKE-}")
done
case " ${system-} " in
  *" flatcar "*) flatcar ;;
  *" debian "* | *" ubuntu "*) debian ;;
  *suse* | *" sles "*) [ -e "$root/run/reboot-needed" ] ;; # This is all that `zypper needs-rebooting` asks.
  *" rhel "* | *" fedora "* | *" centos "*) redhat ;;
  *) cannot_tell "this system (${system:-it has no os-release}) is not one that the agent knows" ;;
esac
