"""`tracewick completion`. The scripts read each command's flags from its help."""

from tracewick.cli import COMMANDS, parser_for
from tracewick.settings.options import EXTRAS, GPU_MODES

FLAGS = "--help 2>/dev/null | grep -E '^ +-' | grep -oE -- '--[a-z][a-z-]*'"
BASH = f"""\
_tracewick() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} choices= done=
  if ((COMP_CWORD == 1)); then
    choices="{" ".join(COMMANDS)}"
  elif [[ $before == --gpu ]]; then
    choices="{" ".join(GPU_MODES)}"
  elif [[ $before == --extras ]]; then
    choices="{" ".join(EXTRAS)}"
    done=${{word%"${{word##*,}}"}}
  elif [[ $word == -* ]]; then
    choices=$(tracewick "${{COMP_WORDS[1]}}" {FLAGS})
  fi
  COMPREPLY=($(compgen -P "$done" -W "$choices" -- "${{word##*,}}"))
}}
complete -o default -F _tracewick tracewick"""
FISH_RECORDS = "__fish_seen_subcommand_from run attach"
FISH = f"""\
complete -c tracewick -n __fish_use_subcommand -f -a "{" ".join(COMMANDS)}"
complete -c tracewick -n '{FISH_RECORDS}' -l gpu -x -a "{" ".join(GPU_MODES)}"
complete -c tracewick -n '{FISH_RECORDS}' -l extras -x -a '(__tracewick_extras)'
function __tracewick_extras
  set -l done (commandline -ct | string replace -r -- '^--extras=' '' | string match -r '.*,')
  printf '%s\\n' "$done"{{{",".join(EXTRAS)}}}
end
function __tracewick_flags
  set -l words (commandline -opc)
  string match -q -- '-*' (commandline -ct); and tracewick $words[2] {FLAGS}
end
complete -c tracewick -n 'not __fish_use_subcommand' -a '(__tracewick_flags)'"""
ZSH_SET_UP = """\
(( $+functions[compdef] )) || { autoload -U compinit && compinit -i; }
autoload -U +X bashcompinit && bashcompinit"""
SCRIPTS = {
    "bash": BASH,
    "zsh": f"{ZSH_SET_UP}\n{BASH}",
    "fish": FISH,
}


def main(arguments: list[str]) -> int:
    parser = parser_for(
        "completion",
        "Print a script that completes commands and options in a shell.",
        epilog='In ~/.bashrc: eval "$(tracewick completion bash)"',
    )
    parser.add_argument("shell", choices=SCRIPTS)
    print(SCRIPTS[parser.parse_args(arguments).shell])
    return 0
