# The Schulman rule that four controllers share, and the streaming moments that feed two of them.
#
#   isv-agent sweep sweeps/schulman.yaml bars.csv --out runs/schulman --trials 64
#
# or, with a W&B account (costs and other settings go in the --config file named by ISV_AGENT_CONFIG):
#
#   wandb sweep sweeps/schulman.yaml
#   ISV_AGENT_DATA=bars.csv ISV_AGENT_CONFIG=costs.yaml wandb agent --count 64 SWEEP_ID
name: schulman
project: isv-agent
program: isv-agent
method: bayes
metric:
  name: objective
  goal: maximize
command:
  - ${env}
  - isv-agent
  - train
  - --train.trial=true
  - --out=runs/schulman-trials
  - ${args}
parameters:
  isv.schulman_tolerance: {distribution: log_uniform_values, min: 1.1, max: 4.0}
  isv.schulman_adjust_rate: {distribution: log_uniform_values, min: 1.05, max: 3.0}
  isv.stream_alpha: {distribution: log_uniform_values, min: 0.005, max: 0.5}
  isv.kurt_gaussian: {distribution: uniform, min: 2.0, max: 6.0}
  isv.kurt_noise_floor: {distribution: uniform, min: 0.0, max: 4.0}
