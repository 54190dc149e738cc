# The values that five controllers start from.
#
#   isv-agent sweep sweeps/bootstraps.yaml bars.csv --out runs/bootstraps --trials 64
#
# or, with a W&B account (costs and other settings go in the --config file named by ISV_AGENT_CONFIG):
#
#   wandb sweep sweeps/bootstraps.yaml
#   ISV_AGENT_DATA=bars.csv ISV_AGENT_CONFIG=costs.yaml wandb agent --count 64 SWEEP_ID
name: bootstraps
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
  - --out=runs/bootstraps-trials
  - ${args}
parameters:
  isv.tau_bootstrap: {distribution: log_uniform_values, min: 0.001, max: 0.05}
  isv.eps_bootstrap: {distribution: log_uniform_values, min: 0.05, max: 0.5}
  isv.rollout_bootstrap: {values: [512, 1024, 2048, 4096, 8192, 16384]}
  isv.reward_scale_bootstrap: {distribution: log_uniform_values, min: 0.25, max: 4.0}
  isv.ppo_ratio_clamp_bootstrap: {distribution: log_uniform_values, min: 2.0, max: 50.0}
