function __llmbench_candidates
    set --local words (commandline --tokenize --current-process --cut-at-cursor)
    set --local typed (commandline --current-token --cut-at-cursor)
    command $words[1] __complete $words[2..] "$typed" 2>/dev/null | string match --regex '.+'
end

complete --command llmbench --condition '__llmbench_candidates >/dev/null' --no-files \
    --arguments '(__llmbench_candidates)'
