"""What the readers of BIF, NET and XMLBIF share: declarations and tables, each with its line."""

from collections.abc import Callable, Sequence
from typing import NoReturn

from graphmodels.errors import FormatError
from graphmodels.io.text import FilePath
from graphmodels.model.conditionals import Conditional, NetworkError, bayesian_network, from_rows
from graphmodels.model.graph import FactorGraph
from graphmodels.model.labelled import brief


class NetworkFile:
    """Collects a Bayesian network as a reader meets its parts. Tables may come before their variables."""

    def __init__(self, path: FilePath) -> None:
        self.path = path
        self.states: dict[str, list[str]] = {}
        self._tables: list[tuple[int, Callable[[], Conditional]]] = []
        self._lines: dict[str, int] = {}

    def add_variable(self, name: str, states: list[str], line: int) -> None:
        """Declare a chance variable."""
        if not name:
            self.fail("A variable has no name.", line)
        if name in self.states:
            self.fail(f"Variable {brief(name)} is declared twice.", line)
        if not states:
            self.fail(f"Variable {brief(name)} has no states.", line)
        if len(set(states)) < len(states):
            self.fail(f"Variable {brief(name)} lists a state twice.", line)
        self.states[name], self._lines[name] = states, line

    def add_table(self, build: Callable[[], Conditional], line: int) -> None:
        """Note a table, to be built once all the variables are declared."""
        self._tables.append((line, build))

    def add_rows(self, child: str, parents: Sequence[str], values: list[float], line: int) -> None:
        """Note a table that is written out in full, with the child changing fastest."""
        self.add_table(lambda: from_rows(child, parents, values, self.states), line)

    def refuse_node(self, name: str, kind: str, line: int) -> NoReturn:
        """Raise for a node that a discrete Bayesian network cannot have."""
        self.fail(f"Node {brief(name)} is of kind {brief(kind)}. Only discrete chance nodes can be read.", line)

    def numbers(self, text: str, line: int) -> list[float]:
        """The numbers between spaces or commas."""
        words, numbers = text.replace(",", " ").split(), list[float]()
        try:
            numbers.extend(map(float, words))
        except ValueError:
            wrong = words[len(numbers)]
            self.fail(f"Expected a number, but found {brief(wrong)}.", line + text.count("\n", 0, text.find(wrong)))
        return numbers

    def graph(self) -> FactorGraph:
        """The checked network."""
        if not self.states:
            raise FormatError(f"{self.path} declares no variables. Is it empty, or in another format?")
        tables = []
        for line, build in self._tables:
            try:
                tables.append(build())
            except NetworkError as error:
                self.fail(str(error), line)
            self._lines[tables[-1].child] = line
        try:
            return bayesian_network(self.states, tables)
        except NetworkError as error:
            self.fail(str(error), self._lines[error.variable])

    def fail(self, message: str, line: int) -> NoReturn:
        """Raise an error about a line."""
        raise FormatError(f"{self.path}, line {line}: {message}") from None
