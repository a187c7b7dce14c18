# One upgrade, on the host. It needs neither the agent nor the network, and may be started any number of times.
# The agent sets these above: limit, patience, prepare, apply, undo, needs_reboot and reboot.
#
# `verdict` is a link, so only the first to make it decides: the agent with `confirmed` or `undo`, or this
# script with `undo` or `timeout`. The agent writes `attempt` to ask for an undo, whatever the verdict.
cd "${0%/*}" || exit
exec 9>lock
flock 9

# Runs the command $2 unless the step $1 has ever been begun, and leaves its `code` and `output`.
step() {
  if mkdir "$1" 2>/dev/null; then
    sync
    {
      (cd / && exec timeout -k 10 "$limit" /bin/sh -c "$2")
      echo $? >"$1/exit"
    } 2>&1 9>&- </dev/null | tail -c 1000 >"$1/output" 9>&- &
    # A daemon that the command has started may keep the pipe open for good.
    tries=15
    while kill -0 $! 2>/dev/null && [ $tries -gt 0 ]; do
      sleep 0.2
      [ -s "$1/exit" ] && tries=$((tries - 1))
    done
  fi
  if [ ! -e "$1/code" ]; then
    cat "$1/exit" >"$1/next" 2>/dev/null
    mv "$1/next" "$1/code"
    sync
  fi
  [ "$(cat "$1/code")" = 0 ]
}

if [ "$1" = prepare ]; then
  step prepare "$prepare"
  exit
fi

if [ ! -L verdict ]; then
  step apply "$apply" || ln -s undo verdict
  # It counts, because the clock may jump. A reboot does not begin the count anew.
  waited=$(cat waited 2>/dev/null)
  while [ ! -L verdict ] && [ -e lock ]; do
    [ "${waited:=0}" -lt "$patience" ] || ln -s timeout verdict
    sleep 1
    echo $((waited += 1)) >waited
  done
fi

[ "$(readlink verdict)" = confirmed ] && [ ! -e attempt ] && exit
read -r attempt _ <attempt 2>/dev/null
[ -e "undo-${attempt:=1}" ] && is_old=yes
step "undo-$attempt" "$undo" || exit
# With nobody there to order it, going back to the old kernel also takes a reboot.
if [ -z "$is_old" ] && [ ! -e attempt ] && [ "$(readlink verdict)" = timeout ] && [ -n "$reboot" ]; then
  [ -z "$(find ../heard -mmin -3 2>/dev/null)" ] || exit
  timeout 60 /bin/sh -c "$needs_reboot" 9>&- && step reboot "$reboot"
fi
