// Offers the browser's time zone, if the site knows it by that name.
const field = document.querySelector("[name=timezone]");
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

if ([...field.list.options].some((option) => option.value === zone)) field.value = zone;
