"""The equations whose solution operators the studies learn."""
