# shellcheck shell=bash
# The table's keys are TOPIC/commands, TOPIC/options, TOPIC/--OPTION for an option that takes a value, and
# TOPIC/POSITION or TOPIC/rest for an argument. The topic `any` has the options of every command.
declare -gA _keygate_table

# Takes the word so far, then a kind of offer and its words.
_keygate_offer() {
    local from
    case $2 in
    words) from=(-W "${*:3}") ;;
    files) from=(-f) ;;
    folders) from=(-d) ;;
    variables) from=(-e) ;;
    command) from=(-c) ;;
    *) return 0 ;;
    esac
    case $2 in files | folders | command) compopt -o filenames 2>/dev/null ;; esac
    mapfile -t COMPREPLY < <(compgen "${from[@]}" -- "$1")
}

# The words from position $1 on are another command's, whose own completion bash-completion can find.
_keygate_hand_over() {
    if declare -F _comp_command_offset >/dev/null; then
        _comp_command_offset "$1"
    elif declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    else
        _keygate_offer "$2" files
    fi
}

_keygate() {
    local current=$2 topic='' position=0 value='' options_ended='' i word
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == [=:] ]]; then
            # bash splits words at these, so what follows is the rest of the last one.
            [[ $value ]] || value=nothing
        elif [[ $value ]]; then
            value=''
        elif [[ ! $options_ended && $word == -- ]]; then
            options_ended=yes
        elif [[ ! $options_ended && $word == -?* ]]; then
            value=${_keygate_table[$topic/$word]-${_keygate_table[any/$word]-}}
        elif [[ "${_keygate_table[$topic/commands]} " == *" $word "* ]]; then
            topic+=${topic:+ }$word
        elif [[ ${_keygate_table[$topic/rest]-} == command ]]; then
            _keygate_hand_over "$i" "$current"
            return
        elif [[ $topic || $word != help ]]; then
            ((position += 1))
        fi
    done

    local offer
    if [[ $value ]]; then
        offer=$value
    elif [[ ! $options_ended && $current == -* ]]; then
        offer="words ${_keygate_table[$topic/options]-} ${_keygate_table[any/options]}"
    elif [[ ${_keygate_table[$topic/commands]} ]]; then
        offer="words ${_keygate_table[$topic/commands]}"
    else
        offer=${_keygate_table[$topic/$position]-${_keygate_table[$topic/rest]-nothing}}
    fi
    _keygate_offer "$current" "${offer%% *}" "${offer#* }"
}

complete -F _keygate keygate keygatectl
