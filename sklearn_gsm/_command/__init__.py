"""The ``gsm-restore`` command, which denoises or deblurs image files into a folder.

It has one rule: an output means what its input meant, or the file is refused with the
reason. So an output is a copy of its input in which only the pixels are replaced.

``main`` has the arguments and the loop over the files, and ``destinations`` decides
where each output goes. Read ``job`` next, which restores one file, and then
``template``, which writes it. ``storage`` rounds the results, and defines the
``Writer`` that ``tiff``, ``fits`` and ``pictures`` provide for their formats.
"""
