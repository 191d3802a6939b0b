"""PO and XLIFF files: finds what is untranslated, has a decoder translate it, and leaves all else as it is."""
