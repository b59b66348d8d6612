"""The `langsplat-st` command. Commands import what they use when they run, so that --help is instant."""
