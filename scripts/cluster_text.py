"""Cluster lines of text by TF-IDF under the cosine metric, and print each cluster's top terms."""

import argparse
import re
import sys
import unicodedata
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

import quantize
from quantize.cli.messages import escape_unprintable

# Kana and Han characters. Chinese and Japanese are written without spaces, so pairs of these
# characters are used as terms.
CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff"
# Either a run of those characters, or a word of at least two others.
TOKEN_PATTERN = re.compile(rf"([{CJK_RANGES}]+)|([^ {CJK_RANGES}]{{2,}})")
# Unicode's letters, marks and numbers. `\w` would split words at marks, which are common in Hindi.
WORD_CATEGORIES = "LMN"
MAX_ITERATIONS = 50
MAX_EXAMPLE_LENGTH = 100


def extract_terms(line: str) -> list[str]:
    """Return a line's case-folded words and character pairs, without English stop words."""
    folded = unicodedata.normalize("NFKC", line).casefold()
    spaced = "".join(
        char if unicodedata.category(char)[0] in WORD_CATEGORIES else " " for char in folded
    )
    terms = []
    for cjk_run, word in TOKEN_PATTERN.findall(spaced):
        if cjk_run:
            pair_count = max(len(cjk_run) - 1, 1)  # A lone character is a term too.
            terms += [cjk_run[start : start + 2] for start in range(pair_count)]
        elif word not in ENGLISH_STOP_WORDS:
            terms.append(word)
    return terms


def read_documents(path: Path) -> list[str]:
    """Return the lines of a file that have any terms, and report the others that are not blank."""
    documents = []
    for line_number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if extract_terms(line):
            documents.append(line.strip())
        elif line.strip():
            print(f"line {line_number} has no terms, and is left out", file=sys.stderr)
    if not documents:
        raise ValueError("no line has any terms")
    return documents


def get_top_terms(centroid: np.ndarray, vocabulary: np.ndarray, count: int) -> list[str]:
    """Return up to `count` terms that have a positive weight in `centroid`, largest first."""
    top_indices = np.argsort(-centroid, kind="stable")[:count]
    return [vocabulary[term] for term in top_indices if centroid[term] > 0]


def print_clusters(documents: list[str], k: int, term_count: int, restarts: int) -> None:
    """Cluster the documents, and print each cluster's top terms and its most central document."""
    vectorizer = TfidfVectorizer(analyzer=extract_terms, sublinear_tf=True, dtype=np.float32)
    points = vectorizer.fit_transform(documents)
    vocabulary = vectorizer.get_feature_names_out()
    fit = quantize.kmeans(
        points, k, metric="cosine", restarts=restarts, tol=0, max_iter=MAX_ITERATIONS
    )
    sizes = np.bincount(fit.labels, minlength=k)
    largest_first = [label for label in np.argsort(-sizes, kind="stable") if sizes[label] > 0]
    for rank, label in enumerate(largest_first):
        centroid = fit.centroids[label]
        members = np.flatnonzero(fit.labels == label)
        terms = get_top_terms(centroid, vocabulary, term_count)
        similarities = points[members] @ centroid
        example = documents[members[similarities.argmax()]]
        print(f"cluster {rank}, {len(members):,} lines: {', '.join(terms)}")
        print(f"  such as: {escape_unprintable(example[:MAX_EXAMPLE_LENGTH])}")


def main() -> None:
    """Cluster the file that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="UTF-8 text, one document to a line")
    parser.add_argument("-k", type=int, default=5, help="the number of clusters (default: 5)")
    parser.add_argument("--top", type=int, default=8, help="terms to print (default: 8)")
    parser.add_argument("--restarts", type=int, default=5, help="default: 5")
    args = parser.parse_args()
    sys.stdout.reconfigure(errors="replace")
    try:
        print_clusters(read_documents(args.file), args.k, args.top, args.restarts)
    except (OSError, ValueError) as error:
        sys.exit(escape_unprintable(f"{args.file}: {error}"))


if __name__ == "__main__":
    main()
