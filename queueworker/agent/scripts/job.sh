# Runs the command $1 on the host. Its exit code and the last $2 bytes of its output are left beside this file.
cd "${0%/*}" || exit
rm "$0" # The environment at its top may hold secrets.
{
  (cd / && exec /bin/sh -c "$1")
  echo $? >code
} 2>&1 | (
  trap '' TERM # At the time limit, what has been printed so far is still wanted.
  tail -c "$2" >output
)
exit "$(cat code)"
