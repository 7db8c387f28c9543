"""Columns of any format, turned into checked documents."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from tidemix.formats import cells
from tidemix.formats.columns import Column, Columns, Header, Kind, Request
from tidemix.formats.decoder import Decoder, Layout, not_found
from tidemix.formats.layout import document_layout
from tidemix.formats.settings import DocumentFields
from tidemix.learner import Decoded
from tidemix.transport.port import Batch, Source
from tidemix_protocol import limits
from tidemix_protocol.batch import NO_TIME
from tidemix_protocol.records import Document


class DocumentDecoder(Decoder[DocumentFields, list[Document]]):
    def lay_out(
        self, source: Source, layout: Layout[DocumentFields], header: Header
    ) -> Layout[DocumentFields]:
        return document_layout(source, layout, header)

    def request(self, layout: Layout[DocumentFields]) -> Request:
        fields = layout.fields
        kinds: dict[str, Kind] = {fields.ts: "time", fields.tokens: "words"}
        kinds |= dict.fromkeys(fields.text, "text")
        kinds |= dict.fromkeys([fields.id, fields.url, *fields.names_of("source")], "id")
        return Request(kinds, (*fields.text, fields.tokens))

    def _records(
        self, batch: Batch, layout: Layout[DocumentFields], columns: Columns
    ) -> Decoded[list[Document]]:
        count, refusals, fields = len(batch.positions), columns.refusals, layout.fields

        def read(convert: Callable[[Any], Any], name: str | None) -> list[Any]:
            column = columns.fields.get(name or "", Column())
            return cells.converted(convert, name or "", column, count, refusals)

        def names(name: str | None) -> list[str | None]:
            found = read(cells.name, name)
            return [one or None for one in found] if "" in found else found

        texts, *others = (read(cells.text, name) for name in fields.text)
        tokens = read(cells.words, fields.tokens)
        if others or None in texts:
            for row in [row for row, text in enumerate(texts) if text is None is tokens[row]]:
                if row not in refusals and all(other[row] is None for other in others):
                    _refuse_if_it_names_no_text(fields, columns, row)
            texts = ["\n".join(filter(None, parts)) for parts in zip(texts, *others, strict=True)]
        stamps = self._times(batch, layout, columns)
        moments = stamps.tolist()
        if NO_TIME in stamps:
            moments = [None if ts == NO_TIME else ts for ts in moments]
        ids, urls, sources = map(names, (fields.id, fields.url, fields.source))
        documents = list(map(Document, texts, moments, ids, urls, tokens, sources))
        longest_name = max(map(len, filter(None, chain(ids, urls, sources))), default=0)
        # Without tokens, a text must be this long to have too many words.
        long_text = max(map(len, texts)) > 2 * limits.DOCUMENT_WORDS
        if longest_name > limits.LINK_LENGTH or long_text or any(tokens):
            for row, document in enumerate(documents):
                if reason := _past_limit(document):
                    refusals.add(row, "limit", reason)
        rows = np.delete(np.arange(count), list(refusals))
        if refusals:
            documents = [documents[row] for row in rows.tolist()]
        return Decoded([(documents, rows)], sorted(refusals.values()))


def _refuse_if_it_names_no_text(fields: DocumentFields, columns: Columns, row: int) -> None:
    found = columns.names(row)
    if not {name.casefold() for name in fields.text} & set(map(str.casefold, found)):
        columns.refusals.add(
            row, "field", not_found(fields.text, found, "documents.text=NAME,NAME")
        )


def _past_limit(document: Document) -> str | None:
    if len(document.text) > limits.RECORD_BYTES:
        return limits.RECORD_TOO_LARGE
    words = document.tokens or ()
    if not words and len(document.text) > 2 * limits.DOCUMENT_WORDS:
        words = document.text.split(maxsplit=limits.DOCUMENT_WORDS)
    if len(words) > limits.DOCUMENT_WORDS:
        return f"the document has more words than the limit of {limits.DOCUMENT_WORDS:,}."
    if document.tokens and max(map(len, document.tokens)) > limits.NAME_LENGTH:
        return f"a token is longer than the limit of {limits.NAME_LENGTH} characters."
    longest = max(len(document.id or ""), len(document.url or ""), len(document.source or ""))
    if longest > limits.LINK_LENGTH:
        limit = f"the limit of {limits.LINK_LENGTH:,} characters"
        return f"the id, url or source is longer than {limit}."
    return None
