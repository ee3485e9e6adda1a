# For twenty minutes of short gestures with text alone. Chosen on the development pairs.
model:
  shallow: true
  width: 256
  text_depth: 0
  input_dropout: 0.2
  audio_channels: 8
loss:
  beta: 1
  temperature: 0.15
training:
  batch_size: 128
  learning_rate: 3.0e-3
  weight_decay: 0.1
  warmup_steps: 0
  averaging_steps: 20
  plateau_epochs: 15
