# shellcheck shell=bash disable=SC2034,SC2154
# What each piece of `best` is worth.
run_system best systems/best
for variant in $best_subsystems no-norm no-channel no-adaptation no-copies sc-ubm; do
  run_system "best-$variant" ablations/best "$variant"
done
for system in sd-si-baseline sd-si sd-si-zt; do run_system "$system" "systems/$system"; done
run_system best-sd-si ablations/best sd-si
