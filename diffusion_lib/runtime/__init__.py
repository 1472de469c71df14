"""What the rest stands on: devices, safe writing and argument checks. It imports none of them."""
