# shellcheck shell=bash disable=SC2034,SC2154  # The driver's parts, the recipes and the systems share variables.
# A recipe's options: their defaults, help text, parsing and validation.

paper_systems="baseline-1 baseline-2 baseline-3 sc-gender sc-vtln sc-mllr sc-vtln-gender sc-mllr-gender sc-random"
default_systems=$paper_systems

# The defaults of the options that print_usage describes.
corpus=""
background_directory=""
unrelated_ids=false
adapt="" # resolve_adaptation sets the default, which depends on the trials.
dev=""
extractor=""
exp=exp/$recipe
systems=""
sweep=""
components=2048
sd_sizes="16 32 64 128 256"
ubm_sizes="64 128 256 512"
impostors=""
seed="" # 0, or the first of $seeds.
seeds=""
wideband=false
exact=false
grow_frames=""
channel=""
allow_pipes=false
skip_bad=false
allow_overlap=false
cache_audio=true
nj=1
cmd=""
threads=""
stage=0
stop_stage=6
force=false

# Settings that only a recipe changes.
sd_components=32
target_vad=""   # Gaussians for the enrolment's and tests' voice activity, if not the front end's.
data_options="" # Names of the recipe's own options, which go to prepare-data.
note=""         # What the reader of the results must know about the speech.

print_usage() {
  cat <<EOF
Usage: $0 [options]

  --corpus DIR      Where the speech is.
  --background DIR  Replace the corpus's background: a corpus, a data directory or a directory of speakers.
  --dev DIR         A corpus of other people, whose trials fit calibration and fusion.
  --unrelated-ids   Equal speaker ids in --corpus, --background and --dev name different people.
  --adapt enroll|none|DIR
                    The audio that best and the embedding systems adapt to. [enroll; none for utterance pairs]
  --exp DIR         Where everything is written. [$exp]
  --systems "a b"   [$default_systems]
                    From: $(cd "$recipes/systems" && printf '%s ' *.sh | sed 's/\.sh / /g')
  --variant 'NAME=SYSTEM COMMAND OPTION...'
                    Add SYSTEM with other options for one command, such as 'r4=baseline-1 map-adapt --relevance 4'.
                    Repeatable. Separate several commands with semicolons.
  --extractor MODEL.onnx
                    The model for neural and best-neural.
  --embeddings NAME=FILE
                    Score another toolkit's embeddings as the system NAME. Repeatable.
  --scores NAME=FILE, --dev-scores NAME=FILE
                    Report another toolkit's scores, and calibrate them on its scores of --dev. Repeatable.
  --by CONDITION, --costs NAME, --c-miss X, --c-fa X, --p-target X
                    As for \`scubm report\`.
  --sweep "a b"     Add the papers' tables: sc-ubm (Tables 1 to 7), sd-si (Table I); or ablation, of best.
  --components N    Gaussians in the UBM, and the maximum in any other mixture. [$components]
  --sd-sizes "a b", --ubm-sizes "a b"
                    The grid of the sd-si sweep. [$sd_sizes] [$ubm_sizes]
  --impostors N     Keep one target and N impostors for each test; the SD+SI paper has 10.
  --seed N          Seed of the data split and of every random step. [${seed:-0}]
  --seeds "0 1 2"   Repeat the systems with these seeds, on one data split.
  --wideband        Use 16 kHz features. [$wideband]
  --exact           Use no approximation in statistics, scoring or warps, which is several times slower.
  --grow-frames N   Grow UBMs on a sample of N frames for each component, such as 100. [all the speech]
  --channel A|B, --allow-pipes, --skip-bad, --allow-overlap
                    As for \`scubm validate\`.
  --cache-audio false
                    Decode compressed audio again in each step, instead of keeping it in --exp during the run.
  --nj N            Jobs for each heavy step. [$nj]
  --cmd CMD         A launcher in Kaldi's convention, such as "scubm launch-slurm --mem 2G".
  --threads N       Threads for each job. [the cores, divided among the jobs; 1 under --cmd]
  --stage N, --stop-stage N
                    0 data, 1 features, 2 UBMs, 3 clusters and channels, 4 models, 5 scores, 6 report.
  --force           Redo the steps of those stages even if they are up to date.
${data_options:+
For the data step, as in \`scubm prepare-data --help\`: --${data_options// /, --}
}
A rerun redoes only what changed.
EOF
}

# Assign each --some-name to $some_name, except the recipe's $data_options, which go to $prepare_options.
parse_options() {
  local integer_options=" components grow-frames impostors seed nj threads stage stop-stage "
  local valued_options="$integer_options corpus exp systems sweep sd-sizes ubm-sizes channel cmd "
  local report_option_names=" by costs c-miss c-fa p-target "
  valued_options+="background adapt dev extractor embeddings scores dev-scores variant seeds $report_option_names"
  local flag_options=" wideband allow-pipes allow-overlap skip-bad exact force unrelated-ids cache-audio "
  local seen_options=" " name value variable
  prepare_options=()
  report_options=()
  variants=()
  outside_embeddings=()
  outside_scores=()
  outside_dev_scores=()
  while (($#)); do
    value=${1#*=}
    name=${1#--}
    name=${name%%=*}
    name=${name//_/-}
    [[ $1 != -h && $1 != --help ]] || { print_usage && exit; }
    [[ $1 == --* && "$valued_options$flag_options $data_options " == *" $name "* ]] || fail "unknown option $1. See $0 --help."
    if [[ $1 == *=* ]]; then
      :
    elif [[ $flag_options == *" $name "* && ${2:-} != true && ${2:-} != false ]]; then
      value=true
    else
      (($# > 1)) || fail "$1 needs a value."
      shift && value=$1
    fi
    shift
    [[ $integer_options != *" $name "* || $value =~ ^(0|[1-9][0-9]{0,8})$ ]] ||
      fail "--$name takes a whole number, got '$value'."
    [[ $name != *-sizes || $value =~ ^[1-9][0-9\ ]*$ ]] || fail "--$name takes positive integers, got '$value'."
    [[ $flag_options != *" $name "* || $value == true || $value == false ]] || fail "--$name takes true or false, got '$value'."
    variable=${name//-/_}
    [[ $name != background ]] || variable=background_directory # Systems use $background for their features.
    if [[ $seen_options == *" $name "* ]]; then
      case $name in
        systems | sweep | seeds) value="${!name} $value" ;;
        corpus) [[ $value == "$corpus" ]] || fail "--corpus takes one directory, but got $corpus and $value." ;;
        background | adapt | dev | extractor)
          [[ $value == "${!variable}" ]] || fail "--$name takes one path, but got ${!variable} and $value."
          ;;
      esac
    fi
    seen_options+="$name "
    if [[ " $data_options " == *" $name "* ]]; then
      prepare_options+=("--$name=$value")
    elif [[ $report_option_names == *" $name "* ]]; then
      report_options+=("--$name=$value")
    else
      case $name in
        variant) variants+=("$value") ;;
        embeddings) outside_embeddings+=("$value") ;;
        scores) outside_scores+=("$value") ;;
        dev-scores) outside_dev_scores+=("$value") ;;
        *) printf -v "$variable" %s "$value" ;;
      esac
    fi
  done
}

# reserve_system_name OPTION NAME=VALUE: fail unless NAME can name a new system's files, and VALUE is not empty.
reserve_system_name() {
  local name=${2%%=*}
  [[ $2 == ?*=?* ]] || fail "$1 takes a name, '=' and a value, got '$2'."
  [[ $name != [.-]* && $name != */* && $name != *[[:cntrl:]]* ]] ||
    fail "$1 takes a name that has no slash and does not start with a dot or a hyphen, got '$name'."
  [[ ! -f $recipes/systems/$name.sh && $name != *-calibrated && $name != *-fused && $name != sweep-* ]] &&
    [[ $reserved_names != */"$name"/* && ($name != best-* || " $sweep " != *" ablation "*) ]] ||
    fail "$1 $2: the name '$name' belongs to another system. Choose another."
  reserved_names+=$name/
}

# Validate the options that add a system under a name of the user's.
check_named_systems() {
  local assignment base changes reserved_names=/ change_pattern='[a-z-]+ +-[^;]*'
  for assignment in ${outside_scores[@]+"${outside_scores[@]}"}; do
    reserve_system_name --scores "$assignment"
    [[ -f ${assignment#*=} ]] || fail "--scores $assignment: there is no file ${assignment#*=}."
    [[ ! -e $exp/scores/${assignment%%=*}.h5 ]] ||
      fail "--scores $assignment: $exp/scores already has a system of that name. Choose another."
  done
  for assignment in ${outside_dev_scores[@]+"${outside_dev_scores[@]}"}; do
    [[ -n $dev && $reserved_names == */"${assignment%%=*}"/* ]] ||
      fail "--dev-scores $assignment needs --dev DIR and --scores ${assignment%%=*}=FILE."
    [[ -f ${assignment#*=} ]] || fail "--dev-scores $assignment: there is no file ${assignment#*=}."
  done
  for assignment in ${outside_embeddings[@]+"${outside_embeddings[@]}"}; do
    reserve_system_name --embeddings "$assignment"
    [[ -e ${assignment#*=} ]] || fail "--embeddings $assignment: there is no file or directory ${assignment#*=}."
  done
  for assignment in ${variants[@]+"${variants[@]}"}; do
    reserve_system_name --variant "$assignment"
    read -r base changes <<<"${assignment#*=}"
    [[ $changes =~ ^$change_pattern(\;\ *$change_pattern)*$ && $assignment != *$'\n'* ]] ||
      fail "--variant takes one line of 'NAME=SYSTEM COMMAND OPTION...', got '$assignment'."
    [[ -f $recipes/systems/$base.sh ]] || fail "--variant $assignment: there is no system '$base'. See $0 --help."
  done
}

# Set $data_seed for the split, $seed for the first run of the systems, and $other_seeds for the repeats.
resolve_seeds() {
  local seed_values value seen_seeds=" "
  read -ra seed_values <<<"${seeds//[,$'\n']/ }"
  for value in ${seed_values[@]+"${seed_values[@]}"}; do
    [[ $value =~ ^(0|[1-9][0-9]{0,8})$ && $seen_seeds != *" $value "* ]] ||
      fail "--seeds takes distinct whole numbers, got '$seeds'."
    seen_seeds+="$value "
  done
  data_seed=${seed:-${seed_values[0]:-0}}
  seed=${seed_values[0]:-$data_seed}
  other_seeds=(${seed_values[1]+"${seed_values[@]:1}"})
}

# Validate the parsed options, and set the variables that derive from them.
resolve_options() {
  local name
  sweep=${sweep//,/ }
  systems=${systems//,/ }
  systems=${systems//best-calibrated/best}
  for name in $systems; do
    [[ -f $recipes/systems/$name.sh ]] || fail "there is no system '$name'. See $0 --help."
  done
  for name in $sweep; do
    [[ -f $recipes/sweeps/$name.sh ]] || fail "there is no sweep '$name'. See $0 --help."
  done
  [[ -n $corpus || $recipe == demo ]] || fail "give the speech with --corpus DIR. See $0 --help."
  check_named_systems
  resolve_seeds
  adapt_directory=""
  if [[ -n $adapt && $adapt != enroll && $adapt != none ]]; then
    [[ -d $adapt ]] || fail "--adapt takes enroll, none or a directory, got '$adapt'."
    adapt_directory=$adapt
  fi
  [[ -z $extractor || $extractor == /* ]] || extractor=$PWD/$extractor
  if [[ -n $extractor || " $systems " == *" neural "* || " $systems " == *" best-neural "* ]]; then check_extractor; fi
  [[ $exp == /* ]] || exp=$PWD/$exp
  data=$exp/data
  dev_data=$data/dev
  data_directories=("$data" ${dev:+"$dev_data"})
  audio_options=(--audio-root "$data" ${channel:+--channel "$channel"})
  if $allow_pipes; then audio_options+=(--allow-pipes); fi
}

# Set the default of $adapt, now that $data exists.
resolve_adaptation() {
  if has_utterance_pairs; then
    [[ $adapt != enroll ]] ||
      fail "--adapt enroll would adapt to test audio, since the trials pair utterances. Give --adapt none or DIR."
    adapt=${adapt:-none}
  fi
  adapt=${adapt:-enroll}
}
