# shellcheck shell=bash disable=SC2034,SC2154  # The driver's parts, the recipes and the systems share variables.
# The `scubm` function of recipes, and its connection to `scubm run-steps`.
#
# One resident runner serves the main shell, so that Python starts once. A command whose streams that process cannot
# share, such as a background job or a redirected command, runs in a single-command runner of its own.
# Descriptors: 211 carries requests and 212 replies. 213 to 215 duplicate the resident runner's standard streams.

# A checkout uses its own .venv if it has one, and makes one if scubm is not installed.
find_scubm() {
  local root=${recipes%/*}
  if [[ -d $root/scubm_cli ]] && { [[ -f $root/.venv/installed ]] || ! type -P scubm >/dev/null; }; then
    "$root/scripts/setup.sh"
    PATH=$root/.venv/bin:$PATH
  fi
  type -P scubm >/dev/null || fail "scubm is not on the PATH. Activate the environment that it is installed in."
}

start_runner() {
  runner_directory=$(mktemp -d)
  runner_shell=$BASH_SUBSHELL:${BASHPID:-}
  runner_environment=""
  runner_experiment=$exp # A derived run changes $exp.
  runner_argv=("$(type -P scubm)" run-steps --state-directory "$runner_directory")
  runner_argv+=(--nj "$nj" --stage "$stage" --stop-stage "$stop_stage")
  runner_argv+=(${cmd:+--cmd "$cmd"} ${threads:+--threads "$threads"})
  if $force; then runner_argv+=(--force); fi
  if $exact; then runner_argv+=(--exact); fi
  export SCUBM_AUDIO_CACHE=$exp/.audio-cache
  runner_argv+=(--audio-cache "$SCUBM_AUDIO_CACHE") # Even an unused one is created, which deletes a killed run's.
  $cache_audio || SCUBM_AUDIO_CACHE=""
  mkfifo "$runner_directory/requests" "$runner_directory/replies"
  [[ -e /dev/fd/0 ]] || exec </dev/null
  exec 213<&0 214>&1 215>&2
  # The subshell keeps the runner out of this shell's job table, so `wait` ignores it.
  ("${runner_argv[@]}" --shell-pid $$ "$exp" <&213 4<"$runner_directory/requests" 3>"$runner_directory/replies" &)
  exec 211>"$runner_directory/requests" 212<"$runner_directory/replies"
  trap cancel_runner EXIT
  trap 'exit 130' INT # SIGTERM has no trap, since bash would defer it until the foreground command ends.
  read -r _ <&212 || exit 1 # The first reply means that the experiment is locked.
}

wait_for_runner() { while read -r _ <&212; do :; done; }

stop_runner() {
  printf '\0' >&211 # An empty request.
  wait_for_runner
}

# Every runner cancels its jobs and exits when the request pipe is deleted.
cancel_runner() {
  rm -f "$runner_directory/requests"
  exec 211>&-
  wait_for_runner
  rm -rf "$runner_directory"
}

# can_use_resident_runner ARGUMENT...: succeeds if the caller is the main shell, with its original streams.
can_use_resident_runner() {
  [[ $BASH_SUBSHELL:${BASHPID:-} == "$runner_shell" && $* != */dev/fd/* && $* != */proc/self/* ]] &&
    [[ /dev/fd/0 -ef /dev/fd/213 && /dev/fd/1 -ef /dev/fd/214 && /dev/fd/2 -ef /dev/fd/215 ]]
}

# send_request ARGUMENT...: sets $runner_reply to the exit status, or to "declined". See launchers/recipe_shell.py.
send_request() {
  local runner_snapshot
  runner_snapshot=$(umask && export -p)
  {
    printf '%s\0' $# "$@" "$PWD" "${runner_snapshot:0:4}"
    [[ $runner_snapshot == "$runner_environment" ]] || command -p env -0
    printf '\0'
  } >&211
  runner_environment=$runner_snapshot
  IFS= read -r runner_reply <&212 || fail "the runner exited during: scubm $runner_command_line"
}

# Print the file and line of the current `scubm` command and of its callers, up to the driver.
print_call_stack() {
  local index
  for ((index = 2; index < ${#BASH_SOURCE[@]}; index++)); do
    [[ ${BASH_SOURCE[index]} != "$recipes"/driver/* && ${BASH_SOURCE[index]} != */driver.sh ]] || break
    echo "  at ${BASH_SOURCE[index]}, line ${BASH_LINENO[index - 1]}" >&2
  done
}

# Run a subcommand as at a prompt, but skip it if it is outside the selected stages or up to date.
scubm() {
  local runner_reply=declined runner_quiet=""
  while [[ ${1:-} == -q || ${1:-} == --quiet ]]; do runner_quiet=$1 && shift; done
  if [[ ${1:--} == -* || -z ${runner_directory:-} ]]; then
    runner_reply=0
    command scubm ${runner_quiet:+"$runner_quiet"} "$@" || runner_reply=$?
  else
    set -- "$1" ${runner_quiet:+"$runner_quiet"} "${@:2}"
    [[ $1 != train-ubm || -z $grow_frames ]] || set -- "$1" --grow-frames "$grow_frames" "${@:2}"
    local runner_command_line=$*
    ((${#step_overrides[@]} == 0)) || echo "$1" >>"$runner_directory/variant-commands"
    # These settings are parsed by commands/_derived_runs.py.
    set -- --seed="${seed:-0}" --directory="$exp" ${base_directories[@]+"${base_directories[@]/#/--base=}"} \
      ${step_overrides[@]+"${step_overrides[@]/#/--override=}"} "$@"
    if can_use_resident_runner "$@"; then send_request "$@"; fi
  fi
  if [[ $runner_reply == declined ]]; then
    runner_reply=0
    "${runner_argv[@]}" --shell-pid "${BASHPID:-$$}" "$runner_experiment" -- "$@" 211>&- 212<&- || runner_reply=$?
  fi
  ((runner_reply != 2)) || print_call_stack # 2 is a usage error.
  return "$runner_reply"
}
