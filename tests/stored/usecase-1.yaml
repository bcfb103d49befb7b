format: 1
task: detection
id: cabins
description: The images are generated, not photographs. One plant builds blue cabins
  with windshields A and B, the other red cabins with C and D. The test images show
  the combinations that neither has seen, and cabins with no windshield.
classes:
  cabin_without_windshield: defect
  cabin_with_windshield: required
network: yolov8n
image_size: 128
training:
  rounds: 20
  passes: 8
