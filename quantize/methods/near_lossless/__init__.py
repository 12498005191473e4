"""Near-lossless methods, whose results have no palette and are stored like lossless images.

`residuals` suits photographs and gradients. `patches` suits a screenshot that needs only a few
colours more than a palette holds. `signature` marks their results, so that none is quantized twice.
"""
