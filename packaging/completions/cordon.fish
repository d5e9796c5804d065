# Cordon itself works out what fits; see src/cli/completion.h.

function __cordon_complete
    set -l word (commandline --current-token --cut-at-cursor)
    set -l words (commandline --current-process --tokenize --cut-at-cursor) "$word"
    set -l answer (command cordon __complete $words[2..-1] 2>/dev/null)
    switch "$answer[1]"
        case words
            string join \n -- $answer[2..]
        case files
            __fish_complete_path "$word"
        case directories
            __fish_complete_directories "$word"
        case 'command *'
            set -l first (math (string split ' ' $answer[1])[2] + 1)
            set -e words[-1]
            complete --do-complete (string join ' ' -- (string escape -- $words[$first..]) "$word")
    end
end

complete --command cordon --no-files --arguments '(__cordon_complete)'
