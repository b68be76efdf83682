"""The probe: how faint a lesion can be before a reconstruction hides it or fakes it. See docs/probe.md."""
