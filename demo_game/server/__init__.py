"""The game's server: its rules, its bots and its end of the netchannel. It loads no pygame and no OpenAL."""
