# For twenty minutes of short gestures with text alone. Chosen on the development pairs.
model:
  shallow: true
  width: 512
  text_encoder: sentence-transformers/all-mpnet-base-v2
  text_depth: 0
  input_dropout: 0.3
  audio_channels: 8
  sync_head: false
loss:
  beta: 1
  temperature: 0.3
training:
  epochs: 10
  min_epochs: 10 # one pair of speakers is too few to choose an epoch
  batch_size: 128
  weight_decay: 0.1
  warmup_steps: 0
  averaging_steps: 30
  plateau_epochs: 10
