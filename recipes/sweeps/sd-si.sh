# shellcheck shell=bash disable=SC2034,SC2154
# The SD+SI paper's Table I.
run_system sd-si-baseline systems/sd-si-baseline
for ubm_size in $ubm_sizes; do
  for sd_size in $sd_sizes; do
    run_system "sweep-sd-si-${sd_size}x$ubm_size" systems/sd-si "$sd_size" "$ubm_size"
  done
done
