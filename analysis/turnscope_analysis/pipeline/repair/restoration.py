"""The steps of a repair. A dry run takes the same ones, and writes to a temporary folder."""

import os
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from tempfile import TemporaryDirectory

import msgspec

from turnscope_analysis.incidents.identity import Identity
from turnscope_analysis.pipeline import checkup, forgotten, full_disk, published_ids, summary_files
from turnscope_analysis.pipeline.backlog import read_inbox
from turnscope_analysis.pipeline.maintainer import LOCK_TIMEOUT, Maintainer
from turnscope_analysis.pipeline.repair import survivors
from turnscope_analysis.pipeline.repair.assembly import Assembly
from turnscope_analysis.pipeline.repair.outcome import Repaired
from turnscope_analysis.pipeline.repair.survivors import Survivor
from turnscope_analysis.store import integrity, inventory, stranded
from turnscope_analysis.store.continuity import current_manifest
from turnscope_analysis.store.damaged import Reject, damaged_files, set_aside
from turnscope_analysis.store.faults import DamagedStoreError, Fault
from turnscope_analysis.store.lock import maintainer_lock
from turnscope_analysis.store.manifest import (
    Manifest,
    Segment,
    list_manifests,
    list_receipts,
    live_keys,
    publish,
    read_manifest,
    read_receipt,
)
from turnscope_analysis.store.retention import expired_segments
from turnscope_analysis.store.summaries import FOLDER as SUMMARIES
from turnscope_analysis.store.summaries import Summaries
from turnscope_core.settings import Settings
from turnscope_core.text import counted
from turnscope_ingest.storage import Files, Location, layout, open_files
from turnscope_ingest.storage.files import explained
from turnscope_ingest.storage.inbox import DamagedFileError, decode

_UNREADABLE = "it was a table file, and `turnscope repair` could not read all of it"
_RESEND = "Send them again if you can, which counts nothing twice."


def repair(location: Location, settings: Settings, *, dry_run: bool = False) -> Repaired:
    files, done = open_files(location), Repaired()
    with explained(files, "repair"), ExitStack() as resources:
        _restore_marker(files, done, dry_run)
        overlay = None
        if dry_run:
            overlay = open_files(resources.enter_context(TemporaryDirectory(prefix="turnscope-")))
        maintainer = resources.enter_context(Maintainer(location, settings, overlay=overlay))
        with ExitStack() as held:
            if not dry_run:
                held.enter_context(maintainer_lock(files, LOCK_TIMEOUT))
                maintainer.space.release_reserve()
            _Restoration(maintainer, done).run()
            _check_inbox(files, done)
            _retry_set_aside(files, done, dry_run)
        if not dry_run:
            with maintainer.session():
                if done.faults:
                    full_disk.fits(maintainer.drain)
                    full_disk.fits(maintainer.detect)
    return done


class _Restoration:
    def __init__(self, maintainer: Maintainer, done: Repaired) -> None:
        self._maintainer, self._files, self._done = maintainer, maintainer.files, done
        self._is_dry = maintainer.overlay is not None
        self._sizes = inventory.table_files(self._files)
        self._faults: list[Fault] = []
        # The newest manifest that can be read, and whether it is the store's last.
        try:
            self._base, self._is_current = current_manifest(self._files), True
        except DamagedStoreError as error:
            self._base, self._is_current = _newest_readable(self._files), False
            self._faults += error.faults
        # The most that is known of the last one, which its receipt may improve on.
        self._last, self._has_totals = self._base, self._is_current
        self._expected = {k: live_keys(self._base.segments, k) for k in ("spans", "derived")}
        receipt = None if self._is_current else read_receipt(self._files)
        if receipt and receipt.manifest.number >= self._base.number:
            self._last, self._has_totals = receipt.manifest, True
            self._expected = {"spans": receipt.spans, "derived": receipt.traces}
        self._unsafe_through = 0  # replaced files up to this number may hold what was forgotten
        self._to_delete: list[str] = []

    def run(self) -> None:
        files, done = self._files, self._done
        listed = integrity.check(files, integrity.listed_files(self._base), self._sizes)
        # An earlier manifest names files that have since been merged, expired and deleted.
        self._faults += [f for f in listed if self._is_current or f.problem != integrity.MISSING]
        if self._is_current and not listed:
            self._faults += self._stranded()
        manifest = self._restore_other_files(self._start())
        done.spans, done.traces = self._expected["spans"], self._expected["derived"]
        if not self._faults:
            return
        manifest = self._restore_forgotten(manifest)
        manifest = self._restore_tables(manifest, {fault.name for fault in listed})
        manifest = self._restore_incident_ids(manifest)
        done.faults += [fault.sentence(files.location) for fault in dict.fromkeys(self._faults)]
        if self._is_dry:
            return
        published = publish(files, manifest)
        if not self._is_current:
            older = [*list_manifests(files).items(), *list_receipts(files).items()]
            self._to_delete += [entry.name for n, entry in older if n < published.number]
        files.delete(self._to_delete)

    def _start(self) -> Manifest:
        """A manifest with no segments, numbered after all that there have been."""
        number = self._base.number
        if not self._is_current:
            seen = [*list_manifests(self._files), *list_receipts(self._files)]
            number = max([*seen, *map(inventory.number_of, self._sizes)], default=0)
            self._done.actions.append("Made a new manifest from the table files.")
            if not self._last.number:
                self._done.losses.append(
                    "The settings that the store remembered, if it had any. Run `turnscope "
                    "maintain` with your settings file."
                )
        return msgspec.structs.replace(
            self._last, number=number, segments=(), base_id=None, summaries=Summaries()
        )

    def _unlisted(self) -> list[str]:
        """Files for a manifest after the store's last were never part of it."""
        listed, last = self._base.file_names(), self._base.number
        names = [name for name in self._sizes if name not in listed]
        return [n for n in names if not self._is_current or inventory.number_of(n) <= last]

    def _stranded(self) -> list[Fault]:
        names = [n for n in self._unlisted() if inventory.folder_of(n) in inventory.KEY_TABLES]
        return stranded.stranded(self._files, self._base, names)

    def _restore_other_files(self, manifest: Manifest) -> Manifest:
        files, maintainer = self._files, self._maintainer
        faults = checkup.other_faults(files, manifest)
        self._faults += faults
        names = {fault.name for fault in faults}
        if layout.PRICE_LIST in names:
            self._to_delete.append(layout.PRICE_LIST)
            self._done.losses.append(
                "The loaded price list. Stored costs stay, and new calls get the installed prices "
                "until you load it again with `turnscope prices`."
            )
        else:
            maintainer.settings = replace(maintainer.settings, price_list=layout.price_list(files))
        if layout.FINGERPRINT_KEY not in names:
            return manifest
        self._done.losses.append(
            "The fingerprint key. With a new one, a call that is repeated across the change is not "
            "seen as a repeat. Restart `serve`, so that all receivers use the same key."
        )
        if not self._is_dry:
            files.write(layout.FINGERPRINT_KEY, os.urandom(layout.KEY_BYTES))
        return msgspec.structs.replace(manifest, key_checksum=None)

    def _restore_forgotten(self, manifest: Manifest) -> Manifest:
        """Each list has all that the earlier ones had, so only the newest is needed."""
        lists = {n for n in self._unlisted() if inventory.folder_of(n) == "forgotten"}
        lists |= {m.forgotten_file for m in (self._base, self._last) if m.forgotten_file}
        sound = {n for n in lists if not integrity.check(self._files, [integrity.Expected(n)])}
        if not lists or (self._is_current and self._base.forgotten_file in (None, *sound)):
            return manifest
        newest = max(map(inventory.number_of, lists))
        if newest > max(map(inventory.number_of, sound), default=0):
            self._unsafe_through = newest
            self._done.losses.append(
                "The list of what was forgotten. A trace that is sent again, or that was not yet "
                "deleted from the disk, may return. Run each `turnscope forget` again."
            )
        others = [Manifest(forgotten_id=inventory.id_of(name)) for name in sound]
        emptied = msgspec.structs.replace(manifest, forgotten_id=None)
        return forgotten.union(self._maintainer.segments, emptied, others)

    def _restore_tables(self, manifest: Manifest, faults: set[str]) -> Manifest:
        directory, done = self._maintainer.segments.directory, self._done
        name = manifest.forgotten_file
        barred = stranded.forgotten(directory.holder(name or ""), name)
        assembly = Assembly(self._maintainer, manifest, barred)
        listed = [survivors.of_listed(segment, faults) for segment in self._base.segments]
        if self._is_current:
            for each in listed:
                if each.is_exact and each.segment.index_file in faults:
                    assembly.keep(assembly.indexed(each.segment))
                    done.actions.append(f"Made {each.segment.index_file} again.")
                elif each.is_exact:
                    assembly.keep(each.segment)
            listed = [each for each in listed if not each.is_exact]
        is_stranded = any(inventory.folder_of(f.name) in inventory.KEY_TABLES for f in self._faults)
        if self._is_current and not (listed or is_stranded):
            return assembly.manifest

        unlisted, unreadable = survivors.of_unlisted(self._files, self._unlisted())
        candidates = [each for each in listed + unlisted if self._may_return(each, listed)]
        recovered: Counter[str] = Counter()
        for each in sorted(candidates, key=self._trust):
            is_replaced = each in unlisted and self._number(each) <= self._base.number
            count = assembly.add(each, is_doubted=is_replaced)
            recovered[each.segment.kind] += count if each in unlisted or each.lacking else 0
            if each in unlisted and not is_replaced and (count or not each.segment.tables):
                self._faults += [fault for fault in unreadable if fault.name in each.lost_files]
        assembly.derive_what_is_lacking()
        if recovered["spans"]:
            spans = counted(recovered["spans"], "span")
            done.actions.append(f"Recovered {spans} from files that no sound manifest listed.")
        if assembly.derived_traces:
            traces = counted(assembly.derived_traces, "trace")
            done.actions.append(f"Derived {traces} again from the spans, at the current prices.")
        self._state_losses(assembly, [each for each in candidates if each.lacking])
        return assembly.manifest

    def _may_return(self, survivor: Survivor, listed: list[Survivor]) -> bool:
        segment, number = survivor.segment, self._number(survivor)
        is_listed = survivor in listed
        if is_listed and self._is_current:
            return True
        if not is_listed and number <= min(self._unsafe_through, self._base.number):
            self._to_delete += segment.file_names()
            return False
        # Retention has taken it, or was about to if nothing says how far it had got.
        through = self._last.expired_through.get(segment.kind)
        expired_in = self._last.expired_in or self._last.number
        if through and segment.day <= through and number < expired_in:
            return False
        if self._has_totals or not expired_segments(
            Manifest(segments=(segment,)), self._maintainer.retention
        ):
            return True
        self._expected[segment.kind] -= _live_keys(survivor) if is_listed else 0
        self._to_delete += segment.file_names()
        return False

    def _trust(self, survivor: Survivor) -> tuple[bool, int, int]:
        """Sorts the best first. Of two copies of a row, the later one replaced the earlier."""
        number = self._number(survivor)
        if survivor.lacking:
            tier = 3
        else:
            tier = 0 if number > self._base.number else 1 if survivor.is_exact else 2
        return survivor.segment.kind != "spans", tier, -number

    def _state_losses(self, assembly: Assembly, damaged: list[Survivor]) -> None:
        done, segments = self._done, assembly.manifest.segments
        done.spans, done.traces = live_keys(segments, "spans"), live_keys(segments, "derived")
        # A receipt's totals are without what was forgotten, but an earlier manifest's are not.
        gone = Counter[str]() if self._has_totals else assembly.forgotten_rows
        done.lost_spans = max(0, self._expected["spans"] - gone["spans"] - done.spans)
        done.lost_traces = max(0, self._expected["derived"] - gone["derived"] - done.traces)
        done.incomplete_traces = len(assembly.incomplete)
        spans_days, derived_days = (
            _days([each.segment for each in damaged if each.segment.kind == kind])
            for kind in ("spans", "derived")
        )
        if done.lost_spans:
            done.losses.append(
                f"{counted(done.lost_spans, 'span')}{spans_days}, with their attributes. Turns "
                "that were made from them stay, unless they are named below."
            )
        if done.lost_traces:
            traces = counted(done.lost_traces, "trace")
            done.losses.append(f"{traces}{derived_days}, with all their turns. {_RESEND}")
        lacking = Counter(", ".join(sorted(tables)) for tables in assembly.incomplete.values())
        done.losses += [
            f"The rows of {counted(count, 'trace')}{derived_days} in {tables}, as their spans "
            "are gone."
            for tables, count in lacking.items()
        ]
        if not self._has_totals:
            done.losses += [
                f"The spans in {name}, unless a later file had replaced it."
                for each in damaged
                for name in each.lost_files
                if each.segment.kind == "spans" and name in self._sizes and not done.lost_spans
            ]
            done.actions.append(
                "No record of the store's last totals is left, so a table file that was lost with "
                "the manifests cannot be noticed. Compare the totals below with what you expect."
            )
        for reject in assembly.rejects:
            done.losses.append(f"Spans that are now in {layout.DAMAGED}/, as {reject.reason}.")
        kept = self._files_to_keep(damaged) if done.losses else []
        for reject in [] if self._is_dry else assembly.rejects + kept:
            set_aside(self._files, reject)

    def _files_to_keep(self, damaged: list[Survivor]) -> list[Reject]:
        """A damaged file may still hold part of what was lost, so clean-up must not take it."""
        is_short = {"spans": self._done.lost_spans or not self._has_totals}
        is_short["derived"] = self._done.lost_traces or self._done.incomplete_traces
        return [
            Reject(
                f"{inventory.folder_of(name)}-{name.rpartition('/')[2]}",
                self._files.read(name),
                _UNREADABLE,
            )
            for each in damaged
            for name in each.lost_files
            if is_short[each.segment.kind] and self._sizes.get(name)
        ]

    def _restore_incident_ids(self, manifest: Manifest) -> Manifest:
        """The other summaries are made again from the turns."""
        recorded = self._last.summaries.of_table(published_ids.TABLE)
        if self._has_totals and all(summary_files.read(self._files, file) for file in recorded):
            return manifest.with_summaries(Summaries(files=tuple(recorded)))
        is_damaged = self._has_totals
        names = [
            n for n in self._sizes if inventory.folder_of(n) == SUMMARIES and n.endswith("json")
        ]
        for name in sorted(names, reverse=True):
            data = self._files.read(name)
            if any(f.name == name and not summary_files.read(self._files, f) for f in recorded):
                continue
            with suppress(msgspec.DecodeError, UnicodeError):
                identities = msgspec.json.decode(data, type=list[Identity])
                writable = self._maintainer.segments.directory.writable
                saved = published_ids.save(identities, writable, manifest)
                manifest = manifest.with_summaries(Summaries(files=(saved,)))
                break
            is_damaged = True
        if is_damaged or (recorded and not manifest.summaries.files):
            self._done.losses.append(
                "The latest record of the ids of incidents. One that later data had moved may get "
                "a new id, and be announced again."
            )
        return manifest

    @staticmethod
    def _number(survivor: Survivor) -> int:
        return inventory.number_of(survivor.segment.id)


def _live_keys(survivor: Survivor) -> int:
    has_keys = survivor.segment.tables.keys() & inventory.KEY_TABLES
    return live_keys([survivor.segment], survivor.segment.kind) if has_keys else 0


def _days(segments: list[Segment]) -> str:
    days = sorted({segment.day for segment in segments if segment.day.year < 9000})
    if len(days) > 1:
        return f" from between {days[0]} and {days[-1]}"
    return f" from {days[0]}" if days else ""


def _newest_readable(files: Files) -> Manifest:
    for number in sorted(list_manifests(files), reverse=True):
        with suppress(DamagedStoreError, FileNotFoundError):
            return read_manifest(files, number)
    return Manifest()


def _restore_marker(files: Files, done: Repaired, is_dry: bool) -> None:
    try:
        layout.require_store(files)
    except layout.DamagedMarkerError:
        problem = "is damaged" if files.exists(layout.MARKER) else integrity.MISSING
        done.faults.append(Fault(layout.MARKER, problem).sentence(files.location))
        done.actions.append(f"Made {layout.MARKER} again.")
        if not is_dry:
            files.write(layout.MARKER, layout.MARKER_TEXT)


def _check_inbox(files: Files, done: Repaired) -> None:
    for name, data in read_inbox(files):
        try:
            decode(data, name)
        except DamagedFileError as error:
            done.faults.append(Fault(name, f"is damaged: {error}").sentence(files.location))
            done.losses.append(f"The spans in {name}, which moves to {layout.DAMAGED}/. {_RESEND}")


def _retry_set_aside(files: Files, done: Repaired, is_dry: bool) -> None:
    """Late spans were set aside while a table file of their traces was damaged."""
    for file in damaged_files(files.location):
        name = file.path.removeprefix(f"{files.location}/")
        if f"/{layout.TABLES}/" in file.reason:
            done.faults.append(f"{file.path} waits for a table file that was damaged.")
            done.actions.append(f"Moved {name} back to the inbox.")
            if not is_dry:
                files.write(f"{layout.INBOX}/{layout.unique_name()}.parquet", files.read(name))
                files.delete([name, f"{name}.txt"])
        elif file.reason != _UNREADABLE:
            done.losses.append(f"The spans in {name}, which was set aside because {file.reason}.")
