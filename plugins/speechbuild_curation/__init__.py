"""Steps that see the whole corpus, to choose among its clips and to group them."""
