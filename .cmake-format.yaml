format:
  line_width: 100
  tab_size: 4
lint:
  disabled_codes:
    # Its naming rules reject names that CMake prescribes, such as NeoGraphPg_FOUND.
    - C0103
    # It wants continuation lines aligned as its formatter would align them.
    - C0307
    # It predates file(ARCHIVE_EXTRACT) and file(COPY_FILE).
    - E1126
