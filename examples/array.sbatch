#!/bin/bash
# One shard of a paracount command. The first argument is the number of shards, and the rest is the command:
#
#   job=$(sbatch --parsable --array=1-8 array.sbatch 8 leishmania plates -o results --nuclei DAPI)
#   sbatch --dependency=afterany:$job --wrap 'paracount report results'
#
# If the report names shards that did not finish, submit the same line with just those, such as --array=2,5.
#
#SBATCH --job-name=paracount
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail

shards=$1
shift
# With exec, paracount itself gets Slurm's signal when the time is up.
exec paracount "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --workers "$SLURM_CPUS_PER_TASK"
