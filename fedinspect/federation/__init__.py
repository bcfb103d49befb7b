"""What coordinator and plant share: messages, packing, quantising, the Flower adapter."""
