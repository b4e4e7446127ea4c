"""The methods of `Client`, as one mixin class for each topic."""
