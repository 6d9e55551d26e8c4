# shellcheck shell=bash disable=SC2034,SC2154
# The SC-UBM paper's Tables 1 to 7. As there, small clusters are not merged.
for system in $paper_systems; do run_system "$system" "systems/$system"; done

sweep_clusters() {
  local method=$1 count
  for count in "${@:2}"; do
    run_system "sweep-$method-$count" "systems/sc-$method" --clusters "$count" --min-size 1
  done
}
sweep_clusters vtln 4 6 8 10 14
sweep_clusters mllr 2 4 5 10 20 30 40
sweep_clusters vtln-gender 2 4 6
sweep_clusters mllr-gender 2 4 6
