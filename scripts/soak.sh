#!/usr/bin/env bash
# Takes many tasks through a Notion stand-in, with random kills of the daemon and tracker faults.
# It fails if one is lost or doubled, or if the daemon's memory or descriptors grow.
#
#   scripts/soak.sh [TASKS]   500 by default
TEST_SOAK_TASKS=${1:-500} exec "$(dirname "$0")/test.sh" --no-capture soak::
