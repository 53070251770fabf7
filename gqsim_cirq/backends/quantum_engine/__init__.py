"""The client for Google's Quantum Engine, and a local emulator of the service."""
