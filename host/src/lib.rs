//! Opens, runs and judges tapes. Internal: it may change at any time.
