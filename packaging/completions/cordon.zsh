#compdef cordon
# Cordon itself works out what fits; see src/cli/completion.h.

local -a answer offers
local line
answer=("${(@f)$(command cordon __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")

case $answer[1] in
  words)
    for line in "${(@)answer[2,-1]}"; do
      offers+=("${${line%%$'\t'*}//:/\\:}${${line#*$'\t'}:+:${line#*$'\t'}}")
    done
    _describe cordon offers
    ;;
  files) _files ;;
  directories) _files -/ ;;
  command*)
    local -i first=${answer[1]#* }
    shift $first words
    ((CURRENT -= first))
    _normal
    ;;
esac
