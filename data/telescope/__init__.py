"""Events of Cherenkov telescope arrays: readers, camera mapping, splits and synthetic showers."""
