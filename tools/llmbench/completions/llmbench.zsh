#compdef llmbench

local -a candidates
candidates=(${(f)"$(${(Q)~words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if (( $#candidates )); then
  compadd -a candidates
else
  _files
fi
