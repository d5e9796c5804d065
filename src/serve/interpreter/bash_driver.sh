# shellcheck shell=bash
# Runs each request in this one shell. `Child` in plain.py describes the protocol.
_cordon_input=$1 _cordon_output=$2 _cordon_status=0 _cordon_is_running=
set --
shopt -s expand_aliases

_cordon_reply() {
  _cordon_is_running=
  if ((_cordon_status != 0)); then
    builtin printf '{"name": "ExitStatus", "value": "%d", "trace": ""}\n' "$_cordon_status"
  fi
  builtin printf '\n'
} >&"$_cordon_output"

# An interrupt leaves all of the code's loops, and this one goes on with the reply.
trap '[[ -z $_cordon_is_running ]] || { _cordon_status=130; continue 1000; }' INT

while _cordon_reply && IFS= builtin read -r -d '' -u "$_cordon_input" _cordon_code; do
  _cordon_status=0 _cordon_is_running=yes
  # The code and its children do not get the descriptors, and a stray `break` leaves only this `for`.
  eval "for _ in 1; do eval \"\$_cordon_code\"; done $_cordon_input<&- $_cordon_output>&-"
  _cordon_status=$?
done
