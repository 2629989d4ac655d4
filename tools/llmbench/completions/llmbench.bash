_llmbench() {
  mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _llmbench llmbench
