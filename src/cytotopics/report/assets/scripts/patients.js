function setUpPicker(picker) {
  const select = picker.querySelector("select");
  select.addEventListener("change", () => {
    picker.querySelectorAll("figure").forEach((figure, place) => {
      figure.hidden = place !== select.selectedIndex;
    });
  });
}

onLoad(() => document.querySelectorAll(".picker").forEach(setUpPicker));
