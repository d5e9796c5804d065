# shellcheck shell=bash
# Cordon itself works out what fits; see src/cli/completion.h.

_cordon() {
  # Bash cuts words at = : and @, so pieces with no space between them are joined again.
  local line=${COMP_LINE:0:COMP_POINT} index piece words=() starts=() answer
  for ((index = 0; index <= COMP_CWORD; index++)); do
    if ((index == 0)) || [[ $line == [[:space:]]* ]]; then words+=("") starts+=("$index"); fi
    line=${line#"${line%%[![:space:]]*}"}
    piece=${line:0:${#COMP_WORDS[index]}}
    words[-1]+=$piece
    line=${line:${#piece}}
  done
  mapfile -t answer < <(command cordon __complete "${words[@]:1}" 2>/dev/null)

  COMPREPLY=()
  case ${answer[0]-} in
    words)
      local kept=$((${#words[-1]} - ${#2}))
      for piece in "${answer[@]:1}"; do
        piece=${piece%%$'\t'*}
        COMPREPLY+=("${piece:kept}")
      done
      ;;
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    command*)
      index=${starts[${answer[0]#* }]}
      if declare -F _command_offset >/dev/null; then
        _command_offset "$index"
      elif ((index == COMP_CWORD)) && [[ $2 != */* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
      else
        compopt -o default
      fi
      ;;
  esac
}

complete -F _cordon cordon
